#include "reports/html/style.hpp"

#include <string>
#include <string_view>

#include "reports/text.hpp"

namespace attnparity::html {
namespace {

// Series take Okabe and Ito's colours, which stay apart under the common kinds of colour blindness. Heat maps take one
// hue in steps of lightness.
constexpr std::string_view palette = R"(
&{--page:#fff;--panel:#f5f7f9;--ink:#1b2229;--faint:#58636e;--rule:#dde2e7;--good:#00694f;--bad:#b53d00;
--doubtful:#7d5a00;--s0:#0072b2;--s1:#d98c00;--s2:#009e73;--s3:#cc79a7;--s4:#56b4e9;--s5:#d55e00;--s6:#1b2229;
--s7:#8a8a8a;--h0:#f1f4f7;--h1:#d3e4f3;--h2:#a3c8e6;--h3:#68a5d3;--h4:#317cb8;--h5:#0c4c86;--over:#f5a04a}
@media (prefers-color-scheme:dark){
&{--page:#12161b;--panel:#1b2128;--ink:#e4e9ee;--faint:#9ba7b3;--rule:#303943;--good:#4fd1a5;--bad:#ff9459;
--doubtful:#e8c65a;--s0:#56b4e9;--s1:#f0b030;--s2:#2cc79b;--s3:#e295c0;--s4:#3d84d6;--s5:#f0783c;--s6:#e4e9ee;
--h0:#1b2128;--h1:#1d364e;--h2:#24547e;--h3:#3478b0;--h4:#62a6da;--h5:#aed5f2}}
)";

// What a surrounding page sets is undone first. In SVG that must spare the attributes, which `revert` would not.
constexpr std::string_view isolation = R"(
&{all:initial;display:block;box-sizing:border-box;max-width:1040px;margin:0 auto;padding:24px;color-scheme:light dark;
background:var(--page);color:var(--ink);font:14px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}
& :where(:not(svg,svg *)){all:revert}
& :where(svg,svg *){all:revert-layer}
html:has(>body>&){background:#fff}
@media (prefers-color-scheme:dark){html:has(>body>&){background:#12161b;color-scheme:dark}}
)";

constexpr std::string_view text = R"(
& .good{--tone:var(--good)}
& .bad{--tone:var(--bad)}
& .doubtful{--tone:var(--doubtful)}
& header,& article{padding:12px 18px;border-left:5px solid var(--tone);border-radius:6px;background:var(--panel)}
& article{margin:10px 0}
& h1{margin:4px 0 8px;font-size:21px;line-height:1.4}
& h2{margin:32px 0 6px;padding-bottom:4px;border-bottom:1px solid var(--rule);font-size:17px}
& h3{margin:14px 0 4px;font-size:14px}
& article h3{margin-top:2px}
& p{margin:4px 0}
& b{color:var(--tone)}
& .faint{color:var(--faint);font-size:13px;font-weight:400}
& .badge{padding:1px .55em;border-radius:4px;background:var(--tone);color:var(--page);font-size:.85em;font-weight:700;
text-transform:uppercase;white-space:nowrap}
& .finding{display:grid;grid-template-columns:1fr 3fr;gap:0 20px;padding:4px 0}
& .finding h3{margin:4px 0}
& pre{margin:6px 0;padding:7px 10px;border:1px solid var(--rule);border-radius:5px;background:var(--panel);
font:12.5px/1.5 ui-monospace,monospace;white-space:pre-wrap;-webkit-user-select:all;user-select:all}
& details{margin:8px 0;padding:6px 12px;border:1px solid var(--rule);border-radius:6px}
& summary{cursor:pointer;font-weight:600}
& .columns{display:grid;grid-template-columns:repeat(2,minmax(0,1fr));gap:4px 24px;align-items:start}
@media (max-width:720px){&{padding:10px}& .columns,& .finding{grid-template-columns:minmax(0,1fr)}}
)";

constexpr std::string_view tables = R"(
& .table{max-height:720px;margin:10px 0;overflow:auto}
& table{border-collapse:collapse;color:inherit;font:inherit;font-size:13px;font-variant-numeric:tabular-nums}
& .table table{width:100%;overflow-wrap:normal}
& thead{position:sticky;top:0;background:var(--page)}
& th,& td{padding:3px 10px;text-align:right;vertical-align:baseline}
& th{color:var(--faint);font-weight:600}
& td{border-top:1px solid var(--rule);white-space:nowrap}
& .text{text-align:left}
& .group{border-bottom:1px solid var(--rule);text-align:center}
& .table tbody tr:hover{background:var(--panel)}
& .facts td{padding-left:0;border:0}
& .facts td:first-child{padding-right:20px;color:var(--faint)}
& .facts td+td{white-space:normal}
& .meter{display:inline-block;min-width:72px;padding:0 5px;border-radius:3px;text-align:left;
background:linear-gradient(90deg,var(--h2) var(--used),var(--h0) 0)}
& .map .table{max-height:none}
& .map td{vertical-align:middle}
& .kind{display:inline-block;min-width:84px;margin:1px 3px 1px 0;padding:1px 7px;border:1px solid var(--rule);
border-radius:4px;background:var(--panel);color:var(--faint);font-size:11.5px;line-height:1.35}
& .kind b{display:block;color:var(--ink)}
& .kind.untried{border-style:dashed;background:none}
& .kind.untried b{color:var(--faint);font-weight:400}
& .kind.failing{border-color:var(--bad);color:var(--ink);
background:linear-gradient(90deg,color-mix(in srgb,var(--over) 60%,var(--page)) max(var(--used),3px),var(--panel) 0)}
@media print{& .table{max-height:none}& figure{break-inside:avoid}}
)";

constexpr std::string_view charts = R"(
& figure{margin:10px 0}
& figcaption{font-size:13px;font-weight:600}
& svg{display:block;width:100%;max-width:620px;height:auto;overflow:visible}
& text{fill:var(--faint);font-size:11px;text-anchor:middle;dominant-baseline:central;pointer-events:none}
& text.end{text-anchor:end}
& text.title{fill:var(--ink);font-size:11.5px}
& text.sign{fill:#1b2229;font-weight:700}
& text.off-scale{fill:var(--bad);font-size:15px;font-weight:700}
& .grid{fill:none;stroke:var(--rule)}
& .axis{fill:none;stroke:var(--faint)}
& .limit{fill:none;stroke:var(--ink);stroke-dasharray:4 3}
& .line,& .marker{fill:none;stroke:var(--series);stroke-width:1.7;stroke-linejoin:round}
& .marker{stroke-width:1.3}
& .band{fill:var(--series,var(--faint));stroke:var(--series,var(--faint));opacity:.25}
& .probe{fill:var(--ink);opacity:0}
& .probe:hover{opacity:.1}
& .cells{shape-rendering:crispEdges}
& .cells rect:hover{stroke:var(--ink);stroke-width:2}
& .seams{fill:none;stroke:var(--page);pointer-events:none}
& .key{display:flex;flex-wrap:wrap;justify-content:center;gap:0 14px;color:var(--faint);font-size:12px}
& .key svg{display:inline-block;width:auto;height:12px;margin-right:5px;vertical-align:-1px}
& .s0{--series:var(--s0)}
& .s1{--series:var(--s1)}& .s1.line{stroke-dasharray:7 3}
& .s2{--series:var(--s2)}& .s2.line{stroke-dasharray:2 3}
& .s3{--series:var(--s3)}& .s3.line{stroke-dasharray:8 3 2 3}
& .s4{--series:var(--s4)}& .s4.line{stroke-dasharray:12 3}
& .s5{--series:var(--s5)}& .s5.line{stroke-dasharray:4 4}
& .s6{--series:var(--s6)}& .s6.line{stroke-dasharray:2 6}
& .s7{--series:var(--s7)}& .s7.line{stroke-dasharray:8 3 2 3 2 3}
& .h0{fill:var(--h0)}& .h1{fill:var(--h1)}& .h2{fill:var(--h2)}& .h3{fill:var(--h3)}& .h4{fill:var(--h4)}
& .h5{fill:var(--h5)}& .h6{fill:var(--over)}
)";

}  // namespace

Markup style_sheet() {
  // Each & stands for the root. Naming it also as an id gives it an id's weight, above a notebook's own rules.
  const std::string root = std::string(":is(.") + root_class + ",#" + root_class + ")";
  std::string sheet;
  for (const std::string_view part : {palette, isolation, text, tables, charts}) sheet += replaced(part, '&', root);
  return element("style", Markup::verbatim(sheet));
}

}  // namespace attnparity::html
