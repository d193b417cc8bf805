"""The one chart stack: axes, marks and text, drawn as SVG. It knows nothing of models or tables."""
