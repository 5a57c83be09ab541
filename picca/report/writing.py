"""A report's files."""

import base64
import hashlib
from collections.abc import Iterable
from pathlib import Path

import jinja2
import pandas as pd

from picca.files import check_replaceable, file_digest, first_bytes, make_folder, write_atomically
from picca.report import formats
from picca.report.plots import pdf, png
from picca.report.sections import Section

PAGE = Path(__file__).with_name("page.html")
TABLE_FORMATS = {"md": formats.markdown, "csv": formats.csv, "tex": formats.latex}
INDEX = "index.html"
LISTING = ".written"  # It has a line for each file of the last report: its name, a tab and its SHA-256.


def write_report(
    sections: Iterable[Section], notes: list[str], out: Path
) -> tuple[dict[str, pd.DataFrame], dict[str, Path]]:
    """Write the report to `out`. Returns its tables, as text, and the paths of its plots."""
    check_replaceable(out / LISTING, lambda file: INDEX.encode() in first_bytes(file, 2**24), "--out")
    earlier = (out / LISTING).read_text(encoding="utf-8").splitlines() if (out / LISTING).exists() else []

    def is_ours(file: Path) -> bool:
        """A listing of the first release has names alone."""
        return file.name in earlier or f"{file.name}\t{file_digest(file)}" in earlier

    check_replaceable(out / INDEX, is_ours, "--out")  # This comes before the plots, which take long.
    files: dict[str, bytes] = {}
    tables, plots, page = {}, {}, []
    for section in sections:
        parts = []
        for part in section.parts:
            name = f"{section.name}-{part.name}"
            if isinstance(part.content, pd.DataFrame):
                files |= {
                    f"{name}.{kind}": write(part.content).encode() for kind, write in TABLE_FORMATS.items()
                }
                tables[name] = formats.as_text(part.content)
                parts.append({**part._asdict(), "table": tables[name]})
            else:
                files[f"{name}.png"], plots[f"{name}-plot"] = png(part.content), out / f"{name}.png"
                files[f"{name}.pdf"] = pdf(part.content)
                parts.append({**part._asdict(), "image": base64.b64encode(files[f"{name}.png"]).decode()})
        page.append({**section._asdict(), "parts": parts})
    template = jinja2.Template(PAGE.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True)
    files[INDEX] = template.render(sections=page, notes=notes).encode()

    for name in files:
        check_replaceable(out / name, is_ours, "--out")
    make_folder(out)
    listed = {line.partition("\t")[0] for line in earlier} - files.keys()
    outdated = [file for file in out.iterdir() if file.name in listed and file.is_file() and is_ours(file)]
    lines = [f"{name}\t{hashlib.sha256(content).hexdigest()}" for name, content in files.items()]
    # If the process is killed from here on, the next report knows the old files and the new ones.
    write_atomically(out / LISTING, "\n".join([*earlier, *lines]).encode())
    for name, content in files.items():
        write_atomically(out / name, content)
    for file in outdated:
        file.unlink()
    write_atomically(out / LISTING, "\n".join(lines).encode())
    return tables, plots
