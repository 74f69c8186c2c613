"""One sensor in events mode: when it speaks, and what it promises about its silence."""
