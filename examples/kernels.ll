@file = private constant [11 x i8] c"kernels.ll\00"

declare i32 @math.sum_of_squares(i32, i32)
declare void @test.expect_equal(i32, i32, ptr, i32)

define void @right() {
  %sum = call i32 @math.sum_of_squares(i32 3, i32 4)
  call void @test.expect_equal(i32 %sum, i32 25, ptr @file, i32 8)
  ret void
}

define void @wrong() {
  %sum = call i32 @math.sum_of_squares(i32 1, i32 2)
  call void @test.expect_equal(i32 %sum, i32 9, ptr @file, i32 14) ; expected-error {{5 is not 9}}
  ret void
}
