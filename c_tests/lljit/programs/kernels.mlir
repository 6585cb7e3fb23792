// Loops, vectors and memrefs, printed by MLIR's runtime libraries.
func.func private @printMemrefF32(memref<*xf32>)

func.func @multiply(%a: memref<32x32xf32>, %b: memref<32x32xf32>, %c: memref<32x32xf32>) {
  linalg.matmul ins(%a, %b : memref<32x32xf32>, memref<32x32xf32>) outs(%c : memref<32x32xf32>)
  return
}

func.func @sum(%c: memref<32x32xf32>) -> vector<8xf32> {
  %zero = arith.constant dense<0.0> : vector<8xf32>
  %total = affine.for %i = 0 to 32 iter_args(%outer = %zero) -> vector<8xf32> {
    %row = affine.for %j = 0 to 32 step 8 iter_args(%inner = %outer) -> vector<8xf32> {
      %part = vector.load %c[%i, %j] : memref<32x32xf32>, vector<8xf32>
      %root = math.sqrt %part : vector<8xf32>
      %next = arith.addf %inner, %root : vector<8xf32>
      affine.yield %next : vector<8xf32>
    }
    affine.yield %row : vector<8xf32>
  }
  return %total : vector<8xf32>
}

func.func @main() {
  %a = memref.alloc() : memref<32x32xf32>
  %c = memref.alloc() : memref<32x32xf32>
  %nothing = arith.constant 0.0 : f32
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 32 {
      %index = affine.apply affine_map<(i, j) -> ((i * 3 + j) mod 7)>(%i, %j)
      %whole = arith.index_cast %index : index to i32
      %value = arith.sitofp %whole : i32 to f32
      affine.store %value, %a[%i, %j] : memref<32x32xf32>
    }
  }
  affine.for %round = 0 to 2000 {
    linalg.fill ins(%nothing : f32) outs(%c : memref<32x32xf32>)
    func.call @multiply(%a, %a, %c) : (memref<32x32xf32>, memref<32x32xf32>, memref<32x32xf32>) -> ()
  }
  %total = func.call @sum(%c) : (memref<32x32xf32>) -> vector<8xf32>
  vector.print %total : vector<8xf32>
  %largest = vector.reduction <maximumf>, %total : vector<8xf32> into f32
  vector.print %largest : f32
  %unranked = memref.cast %c : memref<32x32xf32> to memref<*xf32>
  func.call @printMemrefF32(%unranked) : (memref<*xf32>) -> ()
  memref.dealloc %a : memref<32x32xf32>
  memref.dealloc %c : memref<32x32xf32>
  return
}
