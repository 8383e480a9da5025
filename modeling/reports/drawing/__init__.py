"""Figures, laid out by arithmetic so that each is drawn just once for SVG and once for PNG."""
