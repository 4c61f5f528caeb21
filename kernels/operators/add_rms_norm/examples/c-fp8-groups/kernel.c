#include <math.h>
#include <stdint.h>
#include <string.h>

#define GROUP 128

/* The nearest e4m3, for a magnitude of at most 448. Ties go to the even code. */
static inline uint8_t to_e4m3(float value)
{
    float size = fabsf(value);
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    uint32_t normal = ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3);
    return (size < 0x1p-6f ? (uint32_t)rintf(size * 512) : normal) | (value < 0) << 7;
}

/* total = x + residual; y = rms_norm(total); for each group of y, scale = max(|y|) / 448 and q = y / scale. */
void norm_and_quantize(const float *x, const float *residual, const float *weight, uint8_t *q, float *scales,
                       float *total, int64_t rows, int64_t hidden, float eps)
{
    for (int64_t row = 0; row < rows; row++, x += hidden, residual += hidden, total += hidden) {
        double squares = 0;
        #pragma omp simd reduction(+ : squares)
        for (int64_t i = 0; i < hidden; i++) {
            total[i] = x[i] + residual[i];
            squares += total[i] * total[i];
        }
        float inverse_rms = 1 / sqrt(squares / hidden + eps);
        for (int64_t start = 0; start < hidden; start += GROUP) {
            float y[GROUP], largest = 1e-12f;
            for (int i = 0; i < GROUP; i++) {
                y[i] = total[start + i] * inverse_rms * weight[start + i];
                largest = fabsf(y[i]) > largest ? fabsf(y[i]) : largest;
            }
            float scale = *scales++ = largest / 448;
            for (int i = 0; i < GROUP; i++)
                *q++ = to_e4m3(y[i] / scale);
        }
    }
}
