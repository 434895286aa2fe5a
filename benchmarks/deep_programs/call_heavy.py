"""Pure Python that is nearly all calls: small methods, a generator, a callback and recursion."""

import sys
import time


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def scaled(self, factor):
        return Vector(self.x * factor, self.y * factor)

    @property
    def square(self):
        return self.x * self.x + self.y * self.y


def moved(points):
    for point in points:
        yield point + point.scaled(-0.01)


def partitions(total, largest):
    if total <= 0 or not largest:
        return int(total == 0)
    return partitions(total - largest, largest) + partitions(total, largest - 1)


def step(points):
    partitions(16, 16)
    return sorted(moved(points), key=lambda point: point.square)


def main():
    points = [Vector(index, -index) for index in range(1000)]
    for _ in range(500):
        points = step(points)


print(flush=True)
sys.stdin.readline()
start = time.process_time()
main()
print(time.process_time() - start, flush=True)
sys.stdin.read()
