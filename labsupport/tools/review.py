"""Ask again the questions that the learner got wrong."""

import re
import sys
import textwrap
from pathlib import Path

from labsupport.learning.lessons import lessons
from labsupport.learning.predictions import Question, questions_in
from labsupport.learning.progress import Progress


def review(workspace: Path) -> None:
    progress = Progress(workspace)
    wrong = progress.to_review()
    asked = (question for lesson in lessons() for question in questions_in(lesson))
    due = [question for question in asked if (question.lesson, question.name) in wrong]
    if not due:
        print("Nothing to review. A prediction comes here when the broker proves it wrong.")
    for number, question in enumerate(due, 1):
        print(f"\n{number} of {len(due)}, from {question.lesson}\n\n{_plain(question.text)}\n")
        for place, choice in enumerate(question.choices, 1):
            print(f"  {place}. {choice}")
        print(f"\nThe lesson: {(workspace / f'{question.lesson}.ipynb').as_uri()}")
        try:
            said = _ask(question)
        except EOFError:  # Ctrl-D quits. With no terminal, the rest are listed and not spoiled.
            if sys.stdin.isatty():
                return
            continue
        if said is not None:
            right = said == question.answer
            progress.add("review", question.lesson, question.name, said=said, right=right)
            print("\nRight." if right else "\nNo. This one will come again.", end=" ")
        print(f"The answer: {question.answer}\n\n{_plain(question.truth)}\n")
        print(f"The experiment showed:\n{textwrap.indent(question.evidence, '    ')}")


def _ask(question: Question) -> str | int | None:
    """None if they pass."""
    while True:
        typed = input("\nYour number (Enter shows the answer): ")
        if not (typed := typed.strip().rstrip(".").replace(",", "")):
            print()
            return None
        if typed.isdecimal() and not question.choices:
            return int(typed)
        if typed.isdecimal() and 1 <= int(typed) <= len(question.choices):
            return question.choices[int(typed) - 1]


def _plain(markdown: str) -> str:
    text = re.sub(r"\*\*(?:Predict\.\*\* ?)?", "", markdown)
    return "\n\n".join(textwrap.fill(paragraph, 88) for paragraph in text.split("\n\n"))
