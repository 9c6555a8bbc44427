#pragma once

#include <vector>

std::vector<float> random_matrix(int n);
void run_step(int step, const float* a, const float* b, float* c, int n);
bool verify_product(const float* a, const float* b, const float* c, int n);
