"""HTML pages and PDF files as lines of Markdown or plain text."""

import warnings
from collections.abc import Iterator
from io import BytesIO

from coa_core.data.files.decoding import open_bytes, read_text
from coa_core.data.files.sources import FileSource
from coa_core.system.errors import UserError

_MAX_BYTES = 200_000_000


def html_lines(source: FileSource) -> Iterator[str]:
    """The title and the main text with its tables, without menus and scripts."""
    with warnings.catch_warnings(action="ignore"):  # about its downloader, which is not used
        import trafilatura

    tree = trafilatura.load_html("".join(read_text(source.path, source.encoding, _MAX_BYTES)))
    if tree is not None:
        if title := " ".join((tree.findtext(".//title") or "").split()):
            yield f"# {title}\n"
        text = trafilatura.extract(tree, output_format="markdown", favor_recall=True)
        yield from (text or "").splitlines(keepends=True)


def pdf_lines(source: FileSource) -> Iterator[str]:
    """A scan has no text."""
    import pypdf

    with open_bytes(source.path, _MAX_BYTES) as file:
        content = BytesIO(file.read())
    try:
        for page in pypdf.PdfReader(content).pages:
            yield f"{page.extract_text()}\n\n"
    except Exception as error:  # a damaged file raises errors of many classes
        raise UserError(
            f"{source} is a damaged or password-protected PDF ({type(error).__name__}). "
            "Save it again without a password, or take it out."
        ) from None
