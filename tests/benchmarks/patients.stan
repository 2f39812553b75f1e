// Multilevel network meta-regression with a probit link and fixed effects. The design matrix, of the patients and
// then of each arm's typical patients, comes as its thin QR decomposition.
data {
  int patients, arms, points, unknowns;
  matrix[patients, unknowns] signed_q;  // A patient's row is negated if there was no event.
  matrix[arms * points, unknowns] summary_q;
  matrix[unknowns, unknowns] r_inverse;
  array[arms] int events, n;
}
parameters {
  vector[unknowns] rotated;
}
transformed parameters {
  vector[unknowns] coefficient = r_inverse * rotated;
}
model {
  row_vector[arms] risk = rep_row_vector(1.0 / points, points) * to_matrix(Phi(summary_q * rotated), points, arms);
  target += normal_lupdf(coefficient | 0, 10);
  target += sum(log(Phi(signed_q * rotated)));
  events ~ binomial(n, risk);
}
