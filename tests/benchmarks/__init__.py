"""`make bench`: how fast the gateway is, alone and beside its peers. `__main__` lists the sections."""
