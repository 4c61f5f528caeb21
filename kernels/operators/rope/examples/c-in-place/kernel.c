#include <stdint.h>

/* (a, b) -> (a cos - b sin, b cos + a sin), over the halves of each head. Strides count elements. */
void rotate(float *x, int64_t by_token, int64_t by_head, const int64_t *positions, const float *cos_sin,
            int64_t tokens, int64_t heads, int64_t half)
{
    for (int64_t token = 0; token < tokens; token++) {
        const float *cos = cos_sin + positions[token] * 2 * half, *sin = cos + half;
        for (int64_t head = 0; head < heads; head++) {
            float *first = x + token * by_token + head * by_head, *second = first + half;
            for (int64_t i = 0; i < half; i++) {
                float a = first[i], b = second[i];
                first[i] = a * cos[i] - b * sin[i];
                second[i] = b * cos[i] + a * sin[i];
            }
        }
    }
}
