"""The pages that people see in a browser: templates, one style sheet, and the headers that keep them safe."""
