"""For the API reference: a docstring's `>>>` example is code, where Markdown sees a quotation."""

import re

import griffe

EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)  # up to the next blank line


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
