// Conversion of a route's search filters to the protocol's `filter`.

/** `scale` converts the unit of the input field to the unit of the protocol. */
export const RANGE_FILTERS = [
  { name: "BPM", fields: ["min_bpm", "max_bpm"], maxValue: 999, scale: 1 },
  { name: "Year", fields: ["min_year", "max_year"], maxValue: 9999, scale: 1 },
  { name: "Minutes", fields: ["min_duration", "max_duration"], maxValue: 9999, scale: 60 },
];
export const FILTER_FIELDS = [
  ...RANGE_FILTERS.flatMap((range) => range.fields),
  "key",
  "artist",
  "kinds",
];
export const ALL_KINDS = ["music", "speech", "noise"];

/** The musical keys in the order of the Camelot wheel, as [code, name]. */
export const CAMELOT_KEYS = [
  ["A", "minor", "G# Eb Bb F C G D A E B F# C#"],
  ["B", "major", "B F# C# Ab Eb Bb F C G D A E"],
].flatMap(([letter, mode, tonics]) =>
  tonics.split(" ").map((tonic, index) => [`${index + 1}${letter}`, `${tonic} ${mode}`]),
);

export function buildFilter(route) {
  const filter = {};
  for (const { fields, maxValue, scale } of RANGE_FILTERS) {
    for (const field of fields) {
      const value = Number.parseFloat(route[field]);
      if (value >= 0) filter[field] = Math.round(Math.min(value, maxValue) * scale);
    }
  }
  if (route.key) filter[route.compatible ? "compatible_key" : "key"] = route.key;
  if (route.artist?.trim()) filter.artist = route.artist.trim();
  if (route.kinds) filter.kinds = ALL_KINDS;
  return filter;
}
