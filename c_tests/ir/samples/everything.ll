; Every instruction and nearly every kind of constant, in syntax that LLVM 14 to 22 all take.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

$group = comdat any

%list = type { %list*, %"odd name", [2 x %0] }
%"odd name" = type <{ i8, i64 }>
%0 = type { half, bfloat, fp128 }
%hidden = type opaque

@0 = private unnamed_addr constant [6 x i8] c"a\22\\\0A\FF\00", align 1
@numbers = global { i1, i7, i128, i200, i200 } { i1 true, i7 -3, i128 -170141183460469231731687303715884105728, i200 -2, i200 1267650600228229401496703205376 }
@floats = global { half, bfloat, float, float, double, x86_fp80, fp128 } { half 0xH3C00, bfloat 0xR3F80, float 1.5, float 0x7FF4000000000000, double -0.0, x86_fp80 0xK4000C90FDAA22168C235, fp128 0xL00000000000000014000000000000000 }
@vectors = global { <4 x i32>, <2 x float>, <3 x i1>, <2 x i8*> } { <4 x i32> <i32 7, i32 7, i32 7, i32 7>, <2 x float> <float 1.0, float undef>, <3 x i1> <i1 1, i1 0, i1 1>, <2 x i8*> zeroinitializer }
@shorts = internal global [3 x i16] [i16 1, i16 0, i16 -1], section "table", align 64
@first = weak_odr hidden global %list { %list* @first, %"odd name" <{ i8 1, i64 ptrtoint (i32* @later to i64) }>, [2 x %0] undef }, comdat($group)
@later = thread_local(initialexec) global i32 0
@shared = common global [4 x i64] zeroinitializer, align 8
@outside = extern_weak global %hidden
@middle = alias i16, getelementptr inbounds ([3 x i16], [3 x i16]* @shorts, i64 0, i64 1)
@chosen = ifunc i32 (i32), i32 (i32)* ()* @choose
@labels = constant [2 x i8*] [i8* blockaddress(@jumps, %left), i8* blockaddress(@jumps, %right)]
@distance = constant i32 trunc (i64 sub (i64 ptrtoint ([3 x i16]* @shorts to i64), i64 ptrtoint (i32* @distance to i64)) to i32)

declare i32 @personality(...)
declare signext i8 @takes(i16 zeroext, %list* byval(%list) align 16, ...) "key"="value"
declare void @fills(%list* sret(%list))
declare { i32, i1 } @llvm.sadd.with.overflow.i32(i32, i32)
declare void @llvm.assume(i1)

define internal i32 (i32)* @choose() {
  ret i32 (i32)* @jumps
}

define i32 @jumps(i32 %index) {
  %slot = getelementptr [2 x i8*], [2 x i8*]* @labels, i32 0, i32 %index
  %target = load i8*, i8** %slot
  indirectbr i8* %target, [label %left, label %right]
left:
  switch i32 %index, label %right [ i32 0, label %done
                                    i32 -5, label %done ]
right:
  br label %done
never:
  %own = add i32 %own, 1
  unreachable
done:
  %result = phi i32 [ 1, %left ], [ 1, %left ], [ %index, %right ]
  ret i32 %result
}

define fastcc double @arithmetic(i32 %a, i64, float %x, <4 x i32> %v) alwaysinline nounwind align 32 {
  %sum = add nsw i32 %a, 1
  %difference = sub i32 %sum, %a
  %product = mul nuw i32 %difference, 3
  %quotient = udiv exact i32 %product, 7
  %signed = sdiv i32 %quotient, %a
  %rest = urem i32 %signed, 9
  %signed.rest = srem i32 %rest, %sum
  %left = shl i32 %signed.rest, 2
  %right = lshr i32 %left, 1
  %kept = ashr i32 %right, 1
  %both = and i32 %kept, %a
  %either = or i32 %both, 8
  %one = xor i32 %either, -1
  %is = icmp sle i32 %one, %a
  %narrow = trunc i64 %0 to i8
  %wide = zext i8 %narrow to i32
  %signed.wide = sext i8 %narrow to i32
  %choice = select i1 %is, i32 %wide, i32 %signed.wide
  %frozen = freeze i32 %choice
  %real = sitofp i32 %frozen to float
  %unsigned = uitofp i32 %frozen to float
  %f1 = fadd fast float %real, %unsigned
  %f2 = fsub float %f1, %x
  %f3 = fmul nnan float %f2, 2.0
  %f4 = fdiv float %f3, %x
  %f5 = frem float %f4, %x
  %f6 = fneg float %f5
  %less = fcmp ult float %f6, %x
  %double = fpext float %f6 to double
  %single = fptrunc double %double to float
  %whole = fptosi float %single to i32
  %natural = fptoui float %single to i32
  %inserted = insertelement <4 x i32> %v, i32 %whole, i32 1
  %mixed = shufflevector <4 x i32> %inserted, <4 x i32> %v, <2 x i32> <i32 7, i32 undef>
  %each = icmp eq <2 x i32> %mixed, zeroinitializer
  %taken = extractelement <2 x i32> %mixed, i64 0
  %bits = bitcast <2 x i32> %mixed to double
  %pair = call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %taken, i32 %natural)
  %flag = extractvalue { i32, i1 } %pair, 1
  %changed = insertvalue { i32, i1 } %pair, i1 %less, 1
  br i1 %flag, label %2, label %3
2:
  br label %3
3:
  %result = phi double [ %bits, %1 ], [ %double, %2 ]
  ret double %result
}

define void @memory(i32* %p, i64 %count, i8* %list, <2 x i64> %indices) {
  %node = alloca %list
  %many = alloca i16, i64 %count, align 32
  %field = getelementptr inbounds %list, %list* %node, i64 0, i32 1, i32 1
  %address = ptrtoint i32* %p to i64
  store volatile i64 %address, i64* %field, align 1
  %again = inttoptr i64 %address to i32*
  %far = addrspacecast i32* %again to i32 addrspace(256)*
  %spread = getelementptr i32, i32* %p, <2 x i64> %indices
  %old = load atomic i32, i32* %p acquire, align 4
  store atomic i32 %old, i32* %again syncscope("singlethread") release, align 4
  fence seq_cst
  %swapped = cmpxchg weak volatile i32* %p, i32 %old, i32 1 acq_rel monotonic
  %most = atomicrmw umax i32* %p, i32 5 monotonic
  %next = va_arg i8* %list, i32
  call void @llvm.assume(i1 true) [ "align"(i32* %p, i64 4) ]
  call void asm sideeffect "", "~{memory}"()
  tail call void @fills(%list* sret(%list) %node)
  ret void
}

define i8 @catches(%list* %node) personality i32 (...)* @personality {
  %result = invoke signext i8 (i16, %list*, ...) @takes(i16 zeroext 1, %list* byval(%list) align 16 %node, double 2.0)
      to label %fine unwind label %pad
fine:
  ret i8 %result
pad:
  %caught = landingpad { i8*, i32 } cleanup catch i8* null filter [0 x i8*] zeroinitializer
  resume { i8*, i32 } %caught
}

define i32 @forwards(i32 %a) {
  %result = musttail call i32 @jumps(i32 %a)
  ret i32 %result
}

!llvm.module.flags = !{!0}
!0 = !{i32 1, !"wchar_size", i32 4}
