define double @scale(i32 %count, double %factor) {
  %wide = sitofp i32 %count to double
  %result = fmul double %wide, %factor
  ret double %result
}
