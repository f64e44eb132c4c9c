"""Makes Microsoft's binary files: compound files, DOC, PPT, MSG and winmail.dat."""

import struct

from compressed_rtf import compress

END, FREE, SECTOR, MINI = 0xFFFFFFFE, 0xFFFFFFFF, 512, 64


def compound(tree):
    """`tree` maps each name to a stream's bytes, or to a storage's own tree. It must fit in 6 MB."""
    big, small, fat, mini_fat, entries = bytearray(), bytearray(), [], [], []

    def store(data, area, table, unit):
        start, count = len(table), -(-len(data) // unit)
        area += data.ljust(count * unit, b"\0")
        table += [*range(start + 1, start + count), END][:count]
        return start if count else END

    def add(siblings):
        """Enters the siblings as a balanced tree, and gives the index of its top."""
        if not siblings:
            return FREE
        middle, index = len(siblings) // 2, len(entries)
        name, content = siblings[middle]
        entries.append(None)
        left, right = add(siblings[:middle]), add(siblings[middle + 1 :])
        if isinstance(content, dict):
            inner = add(sorted(content.items(), key=lambda item: (len(item[0]), item[0].upper())))
            entries[index] = [name, 1, left, right, inner, 0, 0]
        else:
            place = (small, mini_fat, MINI) if len(content) < 4096 else (big, fat, SECTOR)
            entries[index] = [name, 2, left, right, FREE, store(content, *place), len(content)]
        return index

    def table(numbers):
        return struct.pack(f"<{len(numbers)}I", *numbers) + b"\xff" * (-len(numbers) * 4 % SECTOR)

    add([("Root Entry", tree)])
    entries[0][1], entries[0][5:] = 5, [store(bytes(small), big, fat, SECTOR), len(small)]
    mini_start = store(table(mini_fat), big, fat, SECTOR)
    directory = b"".join(
        struct.pack("<64sHBBIII36xIQ", name.encode("utf-16-le"), len(name) * 2 + 2, kind, 1, *rest)
        for name, kind, *rest in entries
    )
    directory_start = store(directory, big, fat, SECTOR)
    own = list(range(len(fat), len(fat) + -(-len(fat) // 127)))
    head = struct.pack("<8s16x5H10x", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", 0x3E, 3, 0xFFFE, 9, 6)
    head += struct.pack("<8I", len(own), directory_start, 0, 4096, mini_start, -(-len(mini_fat) // 128), END, 0)
    return (head + table(own))[:SECTOR] + big + table(fat + [0xFFFFFFFD] * len(own))


def doc(*runs, flags=0, length=None):
    """Each run is its text and the bytes of its formatting. `length` is the count of characters that it claims."""
    text, start = "".join(text for text, _ in runs).encode("utf-16-le"), 1024
    length = length or len(text) // 2
    bounds, page, offsets = [start], bytearray(SECTOR), []
    for place, (words, formatting) in enumerate(runs):
        bounds.append(bounds[-1] + 2 * len(words))
        at = 256 + 16 * place
        page[at : at + 1 + len(formatting)] = bytes([len(formatting)]) + formatting
        offsets.append(at // 2 if formatting else 0)
    index = struct.pack(f"<{len(bounds)}I", *bounds) + bytes(offsets)
    page[: len(index)], page[-1] = index, len(runs)
    one_paragraph = struct.pack("<II503xB", start, bounds[-1], 1)
    pieces = b"\x02" + struct.pack("<IIIHIH", 16, 0, length, 0, start, 0)
    head = bytearray(start)
    struct.pack_into("<HH6xH", head, 0, 0xA5EC, 0xC1, 0x1200 | flags)
    for at, value in {32: 14, 62: 22, 152: 93}.items():
        struct.pack_into("<H", head, at, value)
    for at, value in {
        76: length,
        250: len(pieces),
        254: 12,
        258: len(pieces) + 12,
        262: 12,
        418: 0,
        422: len(pieces),
    }.items():
        struct.pack_into("<I", head, at, value)
    return compound(
        {
            "WordDocument": bytes(head) + text.ljust(1024, b"\0") + page + one_paragraph,
            "1Table": pieces + struct.pack("<6I", start, bounds[-1], 4, start, bounds[-1], 5),
        }
    )


def ppt_record(kind, data, container=False):
    return struct.pack("<HHI", 0xF if container else 0, kind, len(data)) + data


def ppt(*slides):
    def slide(place, text):
        entry = ppt_record(1011, struct.pack("<5I", place + 2, 0, 1, 256 + place, 0))
        return entry + ppt_record(3999, struct.pack("<I", 1)) + ppt_record(4000, text.encode("utf-16-le"))

    listed = ppt_record(4080, b"".join(slide(place, text) for place, text in enumerate(slides)), True)
    return compound({"PowerPoint Document": ppt_record(1000, listed, True)})


def outlook_item(properties, *, recipients=(), attachments=(), header=32):
    """The tree of a MSG. A property is a number, text, bytes or, for a message within it, another tree.

    A key is a property's id, or its id and its type.
    """
    tree = {"__properties_version1.0": bytes(header)}
    for key, value in properties.items():
        tag, kind = key if isinstance(key, tuple) else (key, {int: 3, str: 0x1F, bytes: 0x102, dict: 0xD}[type(value)])
        tree["__properties_version1.0"] += struct.pack("<HHIQ", kind, tag, 6, value if kind == 3 else 0)
        if kind != 3:
            tree[f"__substg1.0_{tag:04X}{kind:04X}"] = value.encode("utf-16-le") if kind == 0x1F else value
    for name, items in (("recip", recipients), ("attach", attachments)):
        tree |= {f"__{name}_version1.0_#{place:08X}": outlook_item(item, header=8) for place, item in enumerate(items)}
    return tree


def winmail(rtf, files):
    """`files` maps each short name, in code page 1252, to its bytes."""

    def attribute(level, name, kind, data):
        return struct.pack("<BHHI", level, name, kind, len(data)) + data + struct.pack("<H", sum(data) & 0xFFFF)

    packed = compress(rtf)
    body = struct.pack("<IHHII", 1, 0x102, 0x1009, 1, len(packed)) + packed + bytes(-len(packed) % 4)
    data = b"\x78\x9f\x3e\x22\x01\x00" + attribute(1, 0x9007, 6, struct.pack("<II", 1252, 0))
    data += attribute(1, 0x9003, 6, body)
    for name, content in files.items():
        data += attribute(2, 0x9002, 6, bytes(14)) + attribute(2, 0x8010, 1, name.encode("cp1252") + b"\0")
        data += attribute(2, 0x800F, 6, content)
    return data
