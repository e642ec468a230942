"""Each module here is a suite of that name: it defines SUITE, a bench.session.Suite."""
