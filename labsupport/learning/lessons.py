"""Where the course's lessons are."""

from pathlib import Path

from labsupport.errors import LabError

_ROOT = Path(__file__).resolve().parents[2]
CHECKOUT = _ROOT if (_ROOT / "lab").is_file() and (_ROOT / "notebooks").is_dir() else None
NOTEBOOKS = _ROOT / ("notebooks" if CHECKOUT else "labsupport_lessons")
SAMPLES = NOTEBOOKS / "samples"
SOLUTION = ".solution.py"


def lessons() -> list[Path]:
    return sorted(NOTEBOOKS.glob("[0-9][0-9]-*.ipynb"))


def solutions_in(folder: Path) -> dict[str, Path]:
    """An exercise is known by its solution's file."""
    return {path.name.removesuffix(SOLUTION): path for path in sorted(folder.glob(f"*{SOLUTION}"))}


def exercises_of(lesson: Path) -> list[str]:
    return list(solutions_in(NOTEBOOKS / "exercises" / lesson.stem))


def find_lesson(wanted: str) -> Path:
    """By number or by name: 4, 04, routing, 04-routing or its path."""
    name = Path(wanted.strip()).name.lower().removesuffix(".ipynb")
    for lesson in lessons():
        if name.zfill(2) in (lesson.stem, *lesson.stem.split("-", 1)) and name:
            return lesson
    known = ", ".join(lesson.stem for lesson in lessons())
    raise LabError(f"There is no lesson {wanted!r}. The lessons are: {known}.")
