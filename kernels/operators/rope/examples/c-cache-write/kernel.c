#include <stdint.h>
#include <string.h>

/* A tensor whose heads are dense. Strides count elements, and `by` is that of a token, or of a cache's block. */
struct heads {
    float *data;
    int64_t by, by_offset, by_head;
};

/* (a, b) -> (a cos - b sin, b cos + a sin), over the halves of one head. */
static void rotate(const float *x, float *y, const float *cos, int64_t half)
{
    for (int64_t i = 0; i < half; i++) {
        y[i] = x[i] * cos[i] - x[half + i] * cos[half + i];
        y[half + i] = x[half + i] * cos[i] + x[i] * cos[half + i];
    }
}

static float *at(struct heads x, int64_t row, int64_t offset, int64_t head)
{
    return x.data + row * x.by + offset * x.by_offset + head * x.by_head;
}

void rope_and_append(struct heads q, struct heads k, struct heads v, struct heads new_q, struct heads k_cache,
                     struct heads v_cache, const int64_t *positions, const float *cos_sin, const int64_t *slots,
                     int64_t tokens, int64_t q_heads, int64_t kv_heads, int64_t half, int64_t block_size)
{
    for (int64_t token = 0; token < tokens; token++) {
        const float *cos = cos_sin + positions[token] * 2 * half;
        int64_t block = slots[token] / block_size, offset = slots[token] % block_size;
        for (int64_t head = 0; head < q_heads; head++)
            rotate(at(q, token, 0, head), at(new_q, token, 0, head), cos, half);
        for (int64_t head = 0; slots[token] >= 0 && head < kv_heads; head++) {
            rotate(at(k, token, 0, head), at(k_cache, block, offset, head), cos, half);
            memcpy(at(v_cache, block, offset, head), at(v, token, 0, head), 2 * half * sizeof(float));
        }
    }
}
