"""An HTML report, as a browser would read it."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data

    def is_inert(self):
        """It runs nothing, and loads nothing."""
        active = self.attributes & {"src", "href", "onerror"} | self.tags & {"script", "img", "a"}
        return not active and "url(" not in self.text
