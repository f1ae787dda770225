# The frozen studies run only as copies, so that no run rewrites their renderings or takes them for this project's.
collect_ignore = ["offer", "interim"]
