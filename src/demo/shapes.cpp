// The program that `dynoscope demo` analyses: virtual calls with a favourite target, and a switch.
#include <cstdio>

struct Shape {
    virtual long area() const = 0;
};

struct Circle : Shape {
    long radius = 3;
    long area() const override { return 355 * radius * radius / 113; }
};

struct Square : Shape {
    long side = 4;
    long area() const override { return side * side; }
};

struct Triangle : Shape {
    long base = 6, height = 5;
    long area() const override { return base * height / 2; }
};

__attribute__((noipa)) long total_area(Shape *const *shapes, int count) {
    long total = 0;
    for (int i = 0; i < count; i++) total += shapes[i]->area();
    return total;
}

__attribute__((noipa)) long transform(int step, long value) {
    switch (step) {
    case 0: return value + 7;
    case 1: return value * 3;
    case 2: return value / 5;
    case 3: return value ^ 0x55;
    case 4: return value - 11;
    case 5: return value >> 2;
    default: return value;
    }
}

int main() {
    Circle circle;
    Square square;
    Triangle triangle;
    // 90 circles, 8 squares and 2 triangles.
    Shape *shapes[100];
    for (int i = 0; i < 100; i++) shapes[i] = i % 10 ? (Shape *)&circle : i % 50 ? (Shape *)&square : &triangle;
    long sum = 0;
    for (int round = 0; round < 200; round++) {
        sum += total_area(shapes, 100);
        // Step 0 runs 19 times a round, and each of the others once.
        for (int i = 0; i < 24; i++) sum = transform(i % 4 ? 0 : i / 4, sum);
    }
    std::printf("%ld\n", sum);
}
