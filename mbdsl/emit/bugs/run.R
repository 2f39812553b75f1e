# Fits the BUGS model beside this script with JAGS, and saves the median and 95% interval of each
# parameter under its name in mbdsl. Run it with Rscript, in this folder. It needs the package rjags.

suppressPackageStartupMessages(library(rjags))

stem <- "$STEM"
wanted_ess <- $ESS
file_of <- function(ending) paste0(stem, ending)

key <- read.csv(file_of(".key.csv"), colClasses = "character", na.strings = character(), encoding = "UTF-8")
key <- key[key$kind == "parameter", ]
monitored <- c(unique(sub("\\[.*", "", key$bugs)), "totresdev")

inits <- dget(file_of(".inits.txt"))
model <- jags.model(file_of(".bug"), dget(file_of(".data.txt")), inits, n.chains = length(inits), quiet = TRUE)
update(model, 2000, progress.bar = "none")

# R-hat and the effective sample size are taken on ranks, which long tails cannot upset. The
# limits of an interval rest on the tails, so those must have that size too.
convergence <- function(chains) {
  draws <- as.matrix(chains)
  scores <- qnorm(apply(draws[, apply(draws, 2, sd) > 0, drop = FALSE], 2, rank) / (nrow(draws) + 1))
  rows <- split(seq_len(nrow(draws)), rep(seq_along(chains), each = niter(chains)))
  by_chain <- function(x) mcmc.list(lapply(rows, function(own) mcmc(x[own, , drop = FALSE])))
  in_tails <- 1 * cbind(scores < qnorm(0.05), scores > qnorm(0.95))
  rhat <- gelman.diag(by_chain(scores), autoburnin = FALSE, multivariate = FALSE)$psrf[, 1]
  list(rhat = max(rhat), ess = min(effectiveSize(by_chain(cbind(scores, in_tails)))))
}

# Each run is four times as long as the last, which then counts as burn-in.
kept <- max(4000, wanted_ess)
for (thin in c(1, 4, 16, 64)) {
  chains <- coda.samples(model, monitored, kept * thin, thin = thin, progress.bar = "none")
  found <- convergence(chains)
  converged <- found$rhat <= 1.01 && found$ess >= wanted_ess
  if (converged) break
}

draws <- as.matrix(chains)
# JAGS drops the index from the name of an array that has one element.
columns <- ifelse(key$bugs %in% colnames(draws), key$bugs, sub("\\[1\\]", "", key$bugs))
limits <- apply(draws[, columns, drop = FALSE], 2, quantile, c(0.5, 0.025, 0.975))
quoted <- paste0('"', gsub('"', '""', key$mbdsl), '"')
rows <- paste(quoted, limits[1, ], limits[2, ], limits[3, ], sep = ",")
writeLines(c("parameter,median,lower,upper", rows), file_of(".summary.csv"), useBytes = TRUE)

cat(sprintf("%d iterations in each of %d chains; least ESS %.0f; worst R-hat %.3f; residual deviance %.1f\n",
            kept * thin, length(chains), found$ess, found$rhat, mean(draws[, "totresdev"])))
cat(sprintf("Wrote %s\n", file_of(".summary.csv")))
if (!converged) {
  message("The chains have not converged, so do not rely on these numbers. Raise 'kept' in this script.")
  quit(status = 3)
}
