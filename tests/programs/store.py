"""The programs' effects, as lines in a file. One append is whole, even under SIGKILL."""

from pathlib import Path


class Store:
    def __init__(self, path):
        self.path = Path(path)

    def add(self, id):
        with self.path.open("a") as file:
            file.write(f"{id}\n")

    def has(self, id):
        return self.path.exists() and id in self.path.read_text().split()

    def add_once(self, id):
        if not self.has(id):
            self.add(id)

    def mark(self, id):
        """True the first time. It is a step of its own, apart from the effect."""
        marks = Store(f"{self.path}.marks")
        is_new = not marks.has(id)
        marks.add(id)
        return is_new
