// PTX instructions, as the PTX manual describes them. emulator.py turns each asm statement into a call of one of these,
// with the operands in the order in which the instruction names them.

extern "C" {
const void* tw_offer(const void* bytes, int count, int line);  // Waits for the warp's other lanes.
const void* tw_offered(const void* own, int lane);
int tw_lane();
void tw_defer_copy(void* to, const void* from, int count, int given);
void tw_close_copy_group();
void tw_await_copies(int pending_groups);
extern char* tw_dynamic_shared;
}

enum { TW_DYNAMIC_START = 1 << 24 };

static inline unsigned long long __cvta_generic_to_shared(const void* pointer) {
  const char* byte = (const char*)pointer;
  const bool is_static = byte >= __start_tw_shared && byte < __stop_tw_shared;
  return is_static ? byte - __start_tw_shared : byte - tw_dynamic_shared + TW_DYNAMIC_START;
}

static inline char* tw_shared_row(unsigned address) {
  if (address % 16) __builtin_trap();
  return address < TW_DYNAMIC_START ? __start_tw_shared + address : tw_dynamic_shared + (address - TW_DYNAMIC_START);
}

// Lanes 8j to 8j + 7 give the rows of matrix j. Four neighbouring lanes then receive one of its rows, or columns.
static inline void tw_ldmatrix(int line, bool transposed, int count, unsigned** results, unsigned address) {
  const void* own = tw_offer(&address, sizeof address, line);
  const int group = tw_lane() >> 2, first = tw_lane() % 4 * 2;
  for (int matrix = 0; matrix < count; ++matrix) {
    *results[matrix] = 0;
    for (int half = 0; half < 2; ++half) {
      const int row = transposed ? first + half : group, column = transposed ? group : first + half;
      const char* start = tw_shared_row(*(const unsigned*)tw_offered(own, 8 * matrix + row));
      *results[matrix] |= (unsigned)((const unsigned short*)start)[column] << 16 * half;
    }
  }
}

#define TW_LDMATRIX(modifier, transposed)                                                                              \
  static inline void ldmatrix_sync_aligned_m8n8_x2##modifier##_shared_b16(int line, unsigned& r0, unsigned& r1,        \
                                                                          unsigned address) {                          \
    unsigned* results[] = {&r0, &r1};                                                                                  \
    tw_ldmatrix(line, transposed, 2, results, address);                                                                \
  }                                                                                                                    \
  static inline void ldmatrix_sync_aligned_m8n8_x4##modifier##_shared_b16(int line, unsigned& r0, unsigned& r1,        \
                                                                          unsigned& r2, unsigned& r3, unsigned address) { \
    unsigned* results[] = {&r0, &r1, &r2, &r3};                                                                        \
    tw_ldmatrix(line, transposed, 4, results, address);                                                                \
  }
TW_LDMATRIX(, false) TW_LDMATRIX(_trans, true)

typedef signed char tw_s8;
typedef unsigned char tw_u8;
struct tw_bf16 {
  unsigned short bits;
  operator float() const {
    const unsigned wide = (unsigned)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
  }
};
struct tw_f16 {
  unsigned short bits;
  operator float() const {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float special = fraction ? __builtin_nanf("") : __builtin_inff();
    const float finite = exponent ? (1024 + fraction) * 0x1p-25f * (1 << exponent % 31) : fraction * 0x1p-24f;
    return (bits >> 15 ? -1 : 1) * (exponent == 31 ? special : finite);
  }
};

// m16n8k16 for 16-bit floats, and m16n8k32 for bytes. Elements are numbered from the low bits of the first register.
template <class A, class B, class Total>
static void tw_mma(int line, Total** d, const unsigned* registers, const Total* c) {
  constexpr int K = 32 / sizeof(A);
  const void* own = tw_offer(registers, 6 * sizeof(unsigned), line);
  const int own_group = tw_lane() >> 2, own_member = tw_lane() % 4;
  Total a[2][K], b[K][2];  // Only the two rows and the two columns that this lane needs.
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2, member = lane % 4;
    const unsigned* given = (const unsigned*)tw_offered(own, lane);
    for (int i = 0; i < K / 2 && group == own_group; ++i) {
      const bool is_upper = K == 16 ? i < 2 || (4 <= i && i < 6) : i < 4 || (8 <= i && i < 12);
      const int column = K == 16 ? member * 2 + (i & 1) + (i >= 4 ? 8 : 0) : member * 4 + (i & 3) + (i >= 8 ? 16 : 0);
      a[is_upper ? 0 : 1][column] = ((const A*)given)[i];
    }
    for (int i = 0; i < K / 4 && group / 2 == own_member; ++i) {
      const int row = K == 16 ? member * 2 + (i & 1) + (i >= 2 ? 8 : 0) : member * 4 + (i & 3) + (i >= 4 ? 16 : 0);
      b[row][group % 2] = ((const B*)(given + 4))[i];
    }
  }
  for (int i = 0; i < 4; ++i) {  // The row is the group, or 8 more from i = 2; the column is 2 * member + (i & 1).
    Total sum = c[i];
    for (int k = 0; k < K; ++k) sum += a[i >= 2][k] * b[k][i & 1];
    *d[i] = sum;
  }
}

#define TW_MMA(k, total, Total, a, b)                                                                                 \
  static inline void mma_sync_aligned_m16n8k##k##_row_col_##total##_##a##_##b##_##total(                              \
      int line, Total& d0, Total& d1, Total& d2, Total& d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,       \
      unsigned b0, unsigned b1, Total c0, Total c1, Total c2, Total c3) {                                             \
    Total *d[] = {&d0, &d1, &d2, &d3}, c[] = {c0, c1, c2, c3};                                                        \
    const unsigned registers[] = {a0, a1, a2, a3, b0, b1};                                                            \
    tw_mma<tw_##a, tw_##b>(line, d, registers, c);                                                                    \
  }
TW_MMA(16, f32, float, f16, f16) TW_MMA(16, f32, float, bf16, bf16)
TW_MMA(32, s32, int, s8, s8) TW_MMA(32, s32, int, s8, u8) TW_MMA(32, s32, int, u8, s8) TW_MMA(32, s32, int, u8, u8)

static inline void cp_async_cg_shared_global(int, unsigned to, const void* from, int count, int given) {
  if (count != 16 || (given && (unsigned long long)from % 16)) __builtin_trap();
  tw_defer_copy(tw_shared_row(to), from, count, given);
}
static inline void cp_async_commit_group(int) { tw_close_copy_group(); }
static inline void cp_async_wait_group(int, int pending) { tw_await_copies(pending); }
