"""The console's tabs."""

TAB_KEYS = {"runs": "F2", "studies": "F3", "data": "F4", "ask": "F5", "tools": "F6"}
