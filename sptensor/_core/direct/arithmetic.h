// Products and sizes that are quicker than std::complex's, which call a library function.
#pragma once

#include <cmath>
#include <complex>

namespace sptensor::direct {

template <class T> T times(T x, T y) { return x * y; }
template <class T> std::complex<T> times(std::complex<T> x, std::complex<T> y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

template <class T> double size_of(T x) { return std::abs(x); }
template <class T> double size_of(std::complex<T> x) {
  return size_of(x.real()) + size_of(x.imag());
}

}  // namespace sptensor::direct
