import solver


def solve():
    solver.main()


solve()
