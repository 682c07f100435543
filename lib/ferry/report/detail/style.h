#pragma once

#include <string_view>

namespace ferry::report {

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --ink: #1b2330; --faint: #5f6b7c;
  --rule: #e1e5eb; --blue: 37 99 205; --orange: 214 98 16; --green: 22 132 96; --grey: 138 148 164;
  --violet: 150 92 214 }
@media (prefers-color-scheme: dark) { :root { --page: #12161d; --card: #1b212b; --ink: #e5e9f0;
  --faint: #9aa5b5; --rule: #2d3644; --blue: 82 142 240; --orange: 235 132 56; --green: 64 184 140 } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 24px; max-width: 1160px; background: var(--page); color: var(--ink);
  font: 14px/1.45 system-ui, "Segoe UI", sans-serif; font-variant-numeric: tabular-nums }
header { display: flex; flex-wrap: wrap; gap: 4px 12px; align-items: center; margin-bottom: 16px }
h1 { margin: 0; font-size: 22px; overflow-wrap: anywhere }
h2 { margin: 0; font-size: 14px }
p { margin: 2px 0 12px; color: var(--faint) }
p:last-child { margin-bottom: 0 }
figure { margin: 0 }
.state { padding: 2px 10px; border-radius: 12px; font-weight: 600; color: rgb(var(--colour));
  background: rgb(var(--colour) / .13) }
.colour0 { --colour: var(--blue) } .colour1 { --colour: var(--orange) }
.colour2 { --colour: var(--green) } .colour3 { --colour: var(--grey) }
.colour4 { --colour: var(--violet) }
.card { padding: 14px 16px; min-width: 0; background: var(--card); border: 1px solid var(--rule);
  border-radius: 8px }
.tiles, .charts, section { margin-bottom: 12px }
.tiles, .charts { display: grid; gap: 12px }
.tiles { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); color: var(--faint) }
.tiles b { display: block; font-size: 24px; color: var(--ink) }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }
.charts figcaption { display: flex; flex-wrap: wrap; gap: 0 14px; margin-bottom: 4px }
.charts b { margin-right: auto }
.key { color: var(--faint) }
.key::before { content: ""; display: inline-block; width: 10px; height: 10px; margin-right: 6px;
  border-radius: 3px; background: rgb(var(--colour)); outline: 1px solid var(--rule) }
svg { display: block; width: 100% }
svg text { font-size: 11px; fill: var(--faint) }
svg circle { fill: rgb(var(--colour)) }
.scatter { max-width: 420px }
.scatter circle { opacity: .45 }
.grid { stroke: var(--rule) }
.line { fill: none; stroke: rgb(var(--colour)); stroke-width: 2; stroke-linejoin: round }
.wide { overflow-x: auto }
table { margin: 0 auto; border-spacing: 2px; font-size: 12px }
th { padding: 0 8px; max-width: 200px; overflow: hidden; text-overflow: ellipsis;
  white-space: nowrap; text-align: right; font-weight: 500 }
thead th { padding: 4px 0; text-align: center; vertical-align: bottom }
.upright { display: inline-block; max-height: 130px; overflow: hidden; text-overflow: ellipsis;
  writing-mode: vertical-rl; rotate: 180deg }
td { min-width: 42px; height: 28px; padding: 0 4px; text-align: center; border-radius: 3px;
  background: rgb(var(--colour, var(--grey)) / var(--share, .07)) }
td.strong { color: #fff }
td.score { min-width: 68px; background: none; color: var(--faint) }
.examples { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(120px, 1fr));
  font-size: 12px }
.examples img { display: block; width: 100%; aspect-ratio: 1; margin-bottom: 4px;
  object-fit: contain; border-radius: 4px; background: var(--page) }
.examples .coarse { image-rendering: pixelated }
.examples div { display: flex; gap: 4px; color: rgb(var(--colour)); white-space: nowrap }
.examples bdi { overflow: hidden; text-overflow: ellipsis }
.examples b { margin-right: auto; min-width: 0; display: flex }
/* A long name loses its start, since its end tells it from the others. */
.examples .name { display: block; overflow: hidden; text-overflow: ellipsis; direction: rtl;
  text-align: left; color: var(--faint) }
.texts { grid-template-columns: repeat(auto-fill, minmax(min(260px, 100%), 1fr)) }
.texts blockquote { margin: 0 0 4px; padding: 8px; height: 7em; overflow: auto; overflow-wrap: anywhere;
  border-radius: 4px; background: var(--page) }
.plain td { text-align: left; background: none; overflow-wrap: anywhere }
.plain thead th { padding: 4px; text-align: left; font-weight: 600 }
.plain tbody tr:nth-child(odd) { background: var(--page) }
.plain { margin: 0; width: 100%; border-collapse: collapse }
.pairs { grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)) }
.pairs figure { display: grid; gap: 0 4px; grid-template-columns: repeat(2, minmax(0, 1fr));
  align-content: start }
.pairs img { aspect-ratio: auto }
.pairs b { white-space: normal; overflow-wrap: anywhere }
.bar { display: flex; gap: 2px; height: 22px; margin: 10px 0 8px; overflow: hidden; border-radius: 4px }
.bar div { background: rgb(var(--colour)) }
.keys { display: flex; flex-wrap: wrap; gap: 2px 22px }
.keys b { color: var(--ink) }
.keys + p { margin-top: 10px }
dl { display: grid; gap: 8px 16px; grid-template-columns: repeat(auto-fill, minmax(160px, 1fr));
  margin: 8px 0 0 }
dt { color: var(--faint) }
dd { margin: 0; overflow-wrap: anywhere }
#warnings p { overflow-wrap: anywhere }
)css";

}  // namespace ferry::report
