import time


def matvec_gpu():
    time.sleep(0.001)


for _ in range(10):
    matvec_gpu()
