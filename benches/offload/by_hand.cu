// The kernels as a CUDA programmer would write them: 32-bit indices, no aliasing, aligned loads
// and no checks. They do their arithmetic in the order of the Rust ones, to give the same bits.

extern "C" __global__ void churn(
    const float* __restrict__ from, float* __restrict__ to, unsigned len, unsigned rounds) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= len) return;
  float value = from[i];
  for (unsigned k = 0; k < rounds; k++) value = fmaf(value, 0.9999f, 0.001f);
  to[i] = value;
}

// Each of the others takes the extent, the Rust kernel's parameters without their lengths, and
// the output. A scalar is read from the low bytes of a 64-bit word.

extern "C" __global__ void saxpy(
    unsigned, unsigned len, float a, const float* __restrict__ x, const float* __restrict__ y,
    float* __restrict__ sum) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < len) sum[i] = a * x[i] + y[i];
}

extern "C" __global__ void relax(
    int rows, int cols, const float* __restrict__ old, int width, float* __restrict__ next) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= rows || col >= cols) return;
  const float* at = old + (row + 1) * width + col + 1;
  float vertical = 0.125f * at[-width] + 0.1875f * at[width];
  float horizontal = 0.0625f * at[-1] + 0.25f * at[1];
  next[row * cols + col] = 0.375f * at[0] + (vertical + horizontal);
}

struct alignas(16) Group {
  float x[8], y[8], z[8], charge[8];
};

// There are five slabs.
extern "C" __global__ void field(
    int, int items, const float* __restrict__ targets, const Group* __restrict__ sources,
    int span, float* __restrict__ sums) {
  int item = blockIdx.x * blockDim.x + threadIdx.x, count = items / 5;
  if (item >= items) return;
  const float* at = targets + 3 * (item % count);
  float ax = at[0], ay = at[1], az = at[2], x[8] = {}, y[8] = {}, z[8] = {};
  sources += item / count * span;
  for (int k = 0; k < span; k++) {
    Group group = sources[k];
#pragma unroll
    for (int lane = 0; lane < 8; lane++) {
      float dx = ax - group.x[lane], dy = ay - group.y[lane], dz = az - group.z[lane];
      float square = dx * dx + dy * dy + dz * dz + 0.01f;
      float strength = group.charge[lane] / (square * sqrtf(square));
      x[lane] += strength * dx;
      y[lane] += strength * dy;
      z[lane] += strength * dz;
    }
  }
  float sx = x[0], sy = y[0], sz = z[0];
#pragma unroll
  for (int lane = 1; lane < 8; lane++) {
    sx += x[lane];
    sy += y[lane];
    sz += z[lane];
  }
  sums[3 * item] = sx;
  sums[3 * item + 1] = sy;
  sums[3 * item + 2] = sz;
}
