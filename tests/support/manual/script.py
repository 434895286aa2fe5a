import solver


def step():
    solver.main()


step()
