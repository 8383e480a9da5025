"""Reads a report back as a reader meets it."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

from matplotlib.backends.backend_agg import FigureCanvasAgg

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = '<script>alert("x")</script> & $5 <b>$'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.tables, self.figures, self.addresses = set(), [], [], {}, []
        self.open, self.in_cell, self.path = None, False, path
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.open, given = tag, dict(attrs)
        self.addresses += [given[name] for name in ("src", "href") if name in given]
        if tag == "img":
            self.figures[given["alt"]] = ElementTree.fromstring(base64.b64decode(given["src"].split(",")[1]))
        elif tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.open = None
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.in_cell:
            self.tables[-1][-1][-1] += data
        if self.open != "style" and data.strip():
            self.texts.append(data)

    def labels(self, title):
        return [element.text or "" for element in self.figures[title].iter(f"{SVG}text")]

    @property
    def text(self):
        """All words, those in figures included."""
        return "\n".join([*self.texts, *(label for title in self.figures for label in self.labels(title))])

    def column(self, *names):
        """The cells under these headings, in every table."""
        return [
            row[at]
            for table in self.tables
            for at, name in enumerate(table[0])
            if name in names
            for row in table[1:]
        ]


def misplaced(figure):
    """The labels of a drawn figure that leave it or cover another, by Matplotlib's own measure."""
    renderer, page = FigureCanvasAgg(figure).get_renderer(), figure.bbox
    figure.draw_without_rendering()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in figure.axes:
        texts += [axes.title, *axes.texts]
        for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
            texts += [axis.label, *(label for at, label in ticks if low <= at <= high)]
    texts = [text for text in texts if text.get_visible() and text.get_text().strip()]
    boxes = [text.get_window_extent(renderer).padded(-4) for text in texts]
    return [
        text.get_text()
        for at, (text, box) in enumerate(zip(texts, boxes, strict=True))
        if not (page.contains(*box.min) and page.contains(*box.max)) or box.count_overlaps(boxes[:at])
    ]
