def pytest_addoption(parser):
    parser.addoption("--deep", action="store_true", help="run the simulations ten times over, with tighter pass marks")
