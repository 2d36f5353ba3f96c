#pragma once

// Elementary functions built from IEEE operations alone, so that every host gets the same bits;
// libm's differ. Each is good to about 1e-15, far below the f32 rounding that follows it.
namespace plumb::portable {

double exp(double x);
double log(double x);                      // x > 0
double pow(double base, double exponent);  // base > 0

struct SinCos {
  double sin;
  double cos;
};
SinCos sin_cos(double angle);  // |angle| < 2^50

}  // namespace plumb::portable
