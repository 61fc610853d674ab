CFLAGS = -O2
LDLIBS = -lm

read_digit: main.o digits.o
	$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

main.o: digits.h

%.c %.h: %.onnx
	aotc $< -o $*.c --pixels image=0:1/16 --depfile $*.d

.SECONDARY:
-include digits.d
