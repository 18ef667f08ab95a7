def tenfold():
    return iter(())
