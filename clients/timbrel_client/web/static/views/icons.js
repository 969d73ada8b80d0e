// Icons as SVG paths in a 24 by 24 view box. A `filled` path is both stroked and filled.

export const ICONS = {
  play: { filled: "M8 5.5v13l11-6.5z" },
  pause: { filled: "M7 6h3v12H7zM14 6h3v12h-3z" },
  next: { stroked: "M18 6v12", filled: "M6 7v10l8-5z" },
  previous: { stroked: "M6 6v12", filled: "M18 7v10l-8-5z" },
  queue: { stroked: "M4 6h16M4 12h8M4 18h8", filled: "M16 12v7l5-3.5z" },
  sound: { stroked: "M4 10v4h3l5 4V6l-5 4zM16 9a4 4 0 0 1 0 6M19 6a8 8 0 0 1 0 12" },
  muted: { stroked: "M4 10v4h3l5 4V6l-5 4zM16 10l4 4M20 10l-4 4" },
  note: { stroked: "M10 17V6l8-2v11", filled: "M10 17a2 2 0 1 0 0 .1zM18 15a2 2 0 1 0 0 .1z" },
  like: { stroked: "M4 9c5-7 11 6 16-1M4 16c5-7 11 6 16-1" },
  plus: { stroked: "M12 5v14M5 12h14" },
  minus: { stroked: "M5 12h14" },
  more: { filled: "M11.5 4.5h1v1h-1zM11.5 11.5h1v1h-1zM11.5 18.5h1v1h-1z" },
  yes: { stroked: "m5 13 4 4L19 7" },
  no: { stroked: "m6 6 12 12M18 6 6 18" },
  close: { stroked: "m7 7 10 10M17 7 7 17" },
  up: { stroked: "m6 15 6-6 6 6" },
  down: { stroked: "m6 9 6 6 6-6" },
  fit: { stroked: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5" },
  clip: { stroked: "M4 10v4M8 6v12M12 9v6M16 4v16M20 10v4" },
  filter: { stroked: "M4 7h16M7 12h10M10 17h4" },
};
