"""From a scan to a mask on its own grid: tiles, engines and the finish."""
