def pytest_addoption(parser):
    parser.addoption(
        "--deep", action="store_true", help="run the simulations at least ten times over, against the deep tables"
    )
