from labsupport.lab import Lab
from labsupport.learning.checking import Answer, expect, run_on_channel


def tell_warehouse(lab: Lab, answer: Answer) -> str:
    texts = ["pack order 7", "wrap order 8 as a gift"]
    for text in texts:
        run_on_channel(lab, answer, text)
    expect(
        "After two calls, the queue 'warehouse' holds:", lab.drain("warehouse"), texts
    )
    return "The warehouse got both messages."
