"""A report's files."""

import base64
from collections.abc import Iterable
from pathlib import Path

import jinja2
import pandas as pd

from picca.files import make_folder, write_atomically
from picca.report import formats
from picca.report.plots import pdf, png
from picca.report.sections import Section

PAGE = Path(__file__).with_name("page.html")
TABLE_FORMATS = {"md": formats.markdown, "csv": formats.csv, "tex": formats.latex}
LISTING = ".written"  # lists the previous report's files, so that outdated ones can be removed


def write_report(
    sections: Iterable[Section], notes: list[str], out: Path
) -> tuple[dict[str, pd.DataFrame], dict[str, Path]]:
    """Write the report to `out`. Returns its tables, as text, and the paths of its plots."""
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
    files["index.html"] = template.render(sections=page, notes=notes).encode()

    make_folder(out)
    earlier = (out / LISTING).read_text().split() if (out / LISTING).exists() else []
    for name, content in files.items():
        write_atomically(out / name, content)
    for outdated in (file for file in out.iterdir() if file.name in earlier and file.name not in files):
        outdated.unlink()
    write_atomically(out / LISTING, "\n".join(files).encode())
    return tables, plots
