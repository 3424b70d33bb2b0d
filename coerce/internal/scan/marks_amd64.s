//go:build !purego

#include "textflag.h"

// A signed comparison with a space finds both controls and bytes above 0x7f.
#define MARK16(in, out) \
	MOVOU    in(SI), X3; \
	MOVO     X3, X4;     \
	MOVO     X2, X5;     \
	PCMPGTB  X3, X5;     \
	PCMPEQB  X0, X3;     \
	PCMPEQB  X1, X4;     \
	POR      X4, X3;     \
	POR      X5, X3;     \
	PMOVMSKB X3, AX;     \
	MOVW     AX, out(DI)

#define SPREAD(bytes, reg) \
	MOVQ       $bytes, AX; \
	MOVQ       AX, reg;    \
	PUNPCKLQDQ reg, reg

// func mark(marks, text []byte)
TEXT ·mark(SB), NOSPLIT, $0-48
	MOVQ marks_base+0(FP), DI
	MOVQ text_base+24(FP), SI
	MOVQ text_len+32(FP), CX
	SHRQ $6, CX
	JZ   done
	SPREAD(0x2222222222222222, X0)
	SPREAD(0x5c5c5c5c5c5c5c5c, X1)
	SPREAD(0x2020202020202020, X2)

loop:
	MARK16(0, 0)
	MARK16(16, 2)
	MARK16(32, 4)
	MARK16(48, 6)
	ADDQ $64, SI
	ADDQ $8, DI
	DECQ CX
	JNZ  loop

done:
	RET

// func Prefetch(text []byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ    text_base+0(FP), SI
	MOVQ    text_len+8(FP), CX
	MOVQ    $1024, AX
	CMPQ    CX, AX
	CMOVQGT AX, CX

loop:
	PREFETCHT0 (SI)
	ADDQ       $64, SI
	SUBQ       $64, CX
	JGT        loop
	RET
