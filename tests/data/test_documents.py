import pytest
from matplotlib.figure import Figure

from coa_core.data.files.corpus import read_passages
from coa_core.data.files.sources import FileSource
from coa_core.system.errors import UserError

PAGE = """<html><head><meta charset="windows-1252"><title>Returns</title><script>var hidden</script>
</head><body><h2>Cafés</h2><p>A kettle can be sent back within thirty days of its delivery.</p>
<table><tr><th>Item</th><th>Fee</th></tr><tr><td>Tent</td><td>4 €</td></tr></table></body></html>"""


def passages(folder):
    return list(read_passages(FileSource(path=folder, use="corpus")))


def test_a_folder_of_pages_and_pdfs_is_read_and_a_scan_is_counted(tmp_path, caplog):
    (tmp_path / "returns.HTML").write_bytes(PAGE.encode("cp1252"))
    (figure := Figure()).savefig(tmp_path / "scan.pdf")
    figure.text(0.1, 0.5, "Parcels leave on Mondays.")
    figure.savefig(tmp_path / "shipping_rules.pdf")
    page, pdf = passages(tmp_path)
    assert pdf.title == "shipping rules" and pdf.text == "Parcels leave on Mondays."
    assert page.title == "Returns" and "hidden" not in page.text
    assert all(text in page.text for text in ("Cafés", "thirty days", "Tent", "4 €"))
    assert "Documents without text: 1" in caplog.text and "scan.pdf" in caplog.text


def test_a_damaged_pdf_is_named(tmp_path):
    (tmp_path / "cut.pdf").write_bytes(b"%PDF-1.4\n1 0 obj")
    with pytest.raises(UserError, match=r"cut\.pdf is a damaged or password-protected PDF"):
        passages(tmp_path)
