from benchmarks.tables.head import cost_plot
from benchmarks.tables.pages import ROOT, generated_files

for file, content in generated_files().items():
    file.parent.mkdir(exist_ok=True)
    file.write_text(content, encoding="utf-8")
(ROOT / "docs/last_against_cost.png").write_bytes(cost_plot())
