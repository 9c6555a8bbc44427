#pragma once

void reverse(const float* in, float* out, int n);
