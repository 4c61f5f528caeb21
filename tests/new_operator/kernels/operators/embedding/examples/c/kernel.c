#include <stdint.h>
#include <string.h>

void embedding(const int64_t *ids, const float *weight, float *y, int64_t tokens, int64_t hidden)
{
    for (int64_t t = 0; t < tokens; t++)
        memcpy(y + t * hidden, weight + ids[t] * hidden, hidden * sizeof(float));
}
