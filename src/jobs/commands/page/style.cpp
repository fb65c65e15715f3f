#include "jobs/commands/page/parts.h"

namespace impel::page {

// A colour's class only sets --c, so the same one serves a bar, a dot, a line and its key.
// The colours follow Okabe and Ito's, which people who are blind to some can tell apart.
std::string_view style_sheet() {
  return R"(
:root { color-scheme: light dark; --page: #f4f6f8; --card: #fff; --ink: #1a202c; --muted: #5b6675;
  --grid: #e3e7ec; --pale: #c9d0d9; --blue: #0072b2; --good: #00734f; --warn: #8f5b00;
  --bad: #c0311a }
@media (prefers-color-scheme: dark) {
  :root { --page: #11151b; --card: #1a2029; --ink: #e8ecf1; --muted: #9ba7b6; --grid: #2c3541;
    --pale: #465261; --blue: #2f8fd6; --good: #4cd0a0; --warn: #f0b545; --bad: #ff8c78 }
}
.blue { --c: var(--blue) } .orange { --c: #e69f00 } .green { --c: #009e73 } .pink { --c: #cc79a7 }
.sky { --c: #7cc7f0 } .grey { --c: var(--muted) } .pale { --c: var(--pale) }
.ink { --c: var(--ink) } .good { --c: var(--good) } .warn { --c: var(--warn) }
.bad { --c: var(--bad) }

* { box-sizing: border-box }
body { max-width: 1040px; margin: 0 auto; padding: 28px 20px; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 4px 0; font-size: 28px; line-height: 1.3 }
h1 .muted { font-weight: 400 }
h1 .tag { font-size: 15px; padding: 2px 12px }
h2 { margin: 0 0 2px; font-size: 18px }
p, figure { margin: 0 }
ul { margin: 6px 0 0; padding-left: 20px }
li + li { margin-top: 4px }
code { margin-right: 4px; font-size: 12px; color: var(--ink) }
small { display: block; font-size: 13px; font-weight: 400 }
small, dt, th, .muted, .lead, .note, .axis { color: var(--muted) }
.lead { margin-bottom: 16px }
.lead b { color: var(--ink); font-weight: 600 }
.note { margin-top: 12px; font-size: 13px }
.caveat { margin-top: 14px; padding-left: 12px; border-left: 3px solid var(--warn) }
.tag { display: inline-block; padding: 0 8px; border: 1px solid; border-radius: 99px;
  color: var(--c); font-size: 12px; font-weight: 600; vertical-align: middle }
section, dl div { background: var(--card); border: 1px solid var(--grid); border-radius: 10px }
section { margin-top: 16px; padding: 18px 22px; break-inside: avoid }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr));
  column-gap: 16px }
dl { display: flex; flex-wrap: wrap; gap: 12px; margin: 0 }
dl div { flex: 1 1 150px; padding: 12px 16px }
dt { font-size: 13px }
dd { margin: 0; font-size: 24px; font-weight: 600; line-height: 1.35 }

table { width: 100%; margin-top: 12px; border-collapse: collapse; font-size: 14px;
  font-variant-numeric: tabular-nums }
td, th { padding: 5px 0 5px 16px; text-align: right; white-space: nowrap }
th { font-size: 13px; font-weight: 400 }
td:first-child, th:first-child { padding-left: 0; text-align: left; white-space: normal }
tr + tr { border-top: 1px solid var(--grid) }
i { background: var(--c); print-color-adjust: exact }
.key i { display: inline-block; width: 11px; height: 11px; margin-right: 7px; border-radius: 2px }
.key .round { border-radius: 50% }
.key .hollow { background: none; border: 2px solid var(--c) }
.key .line { width: 20px; height: 5px; background: none; border-top: 2px solid var(--c);
  border-radius: 0 }
.key .dashed { border-top-style: dashed }
.split { position: relative; display: flex; height: 28px; background: var(--grid) }
.split b { position: absolute; top: -5px; bottom: -5px; width: 2px; background: var(--ink) }

.ranking td { padding-block: 8px }
.ranking td + td, .ranking th + th { width: 15%; text-align: left }
.ranking b { font-weight: 600 }
.bar { display: block; margin-top: 2px; background: var(--grid) }
.bar i { display: block; min-width: 2px; height: 8px }
.bar .cut { background: linear-gradient(90deg, var(--c) 70%, var(--card)) }

.axis { font-size: 13px }
.across { padding-left: 44px; text-align: center }
figcaption { display: flex; flex-wrap: wrap; gap: 2px 20px; margin-top: 8px; font-size: 14px }
.plot { padding: 16px 16px 26px 52px }
.deep { padding-bottom: 42px }
.plot > svg { display: block; width: 100%; height: 280px }
svg { overflow: visible }
line { stroke: var(--grid) }
text { fill: var(--muted); font-size: 12px }
.middle { text-anchor: middle } .end { text-anchor: end }
.label, .strong { fill: var(--ink); font-weight: 600 }
.label { stroke: var(--card); stroke-width: 4; stroke-linejoin: round; paint-order: stroke }
.area, circle { fill: var(--c) }
.wash { fill: var(--muted); opacity: .08 }
polyline.line { fill: none; stroke: var(--c); stroke-width: 2; vector-effect: non-scaling-stroke }
polyline.dashed { stroke-width: 1.5; stroke-dasharray: 6 5 }
circle.faint { fill-opacity: .75; stroke: var(--card) }
circle.hollow { fill: var(--card); stroke: var(--c); stroke-width: 2 }

pre { margin: 0; padding: 12px; border-radius: 6px; background: var(--page); font-size: 13px;
  white-space: pre-wrap }
.scroll { overflow-x: auto }
.words td, .words th { text-align: left; white-space: pre-wrap; vertical-align: top }
.words td + td { min-width: 7em }
.matrix { width: auto; margin-inline: auto; font-size: 13px }
.matrix td { min-width: 46px; padding: 6px 4px; text-align: center;
  background: color-mix(in srgb, var(--c) var(--share), transparent) }
.matrix tr + tr { border: 0 }
.matrix .side { padding: 0 10px 0 0; text-align: right; min-width: 6em; max-width: 16em }
.matrix .top { padding: 0 0 6px; vertical-align: bottom; text-align: center }
.matrix .top span { writing-mode: vertical-rl; rotate: 180deg; max-height: 10em; overflow: hidden }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(140px, 1fr)); gap: 16px;
  font-size: 13px }
.gallery.wide { grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }
.gallery p { display: flex; gap: 4px }
.gallery img { flex: 1; min-width: 0; border-radius: 4px; image-rendering: pixelated }
.gallery b { font-weight: 600 }

@media (max-width: 680px) {
  body { padding: 12px }
  h1 { font-size: 22px }
  section { padding: 14px }
  .spare { display: none }
  .plot { padding-left: 46px }
  .plot > svg { height: 220px }
  .ranking tr { display: grid; grid-template-columns: repeat(4, minmax(0, 1fr)); gap: 4px 8px;
    padding: 8px 0; font-size: 13px }
  .ranking tr > :is(td, th) { width: auto; padding: 0; white-space: normal }
  .ranking td:first-child, .ranking .whole { grid-column: 1 / -1 }
  .ranking th:first-child { display: none }
  .ranking th { align-self: end }
}
)";
}

}  // namespace impel::page
