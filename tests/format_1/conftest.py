from pathlib import Path

# The frozen studies run only as copies, so that no run rewrites their renderings or takes them for this project's.
collect_ignore = [folder for folder in Path(__file__).parent.iterdir() if folder.is_dir()]
