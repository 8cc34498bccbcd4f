# Usage: Rscript ldpred2.R BED_PREFIX GWAS OUT. Fits LDpred2-auto with the recommended settings, writes its weights, and
# prints the CPU seconds of the chains. The LD is kept beside the genotypes for the next call.
suppressMessages(library(bigsnpr))
arguments <- commandArgs(TRUE)
gwas <- read.delim(arguments[2])
stored <- paste0(arguments[1], ".ld.rds")
if (!file.exists(stored)) {
  panel <- snp_attach(snp_readBed(paste0(arguments[1], ".bed"), tempfile()))
  saveRDS(snp_cor(panel$genotypes, infos.pos = panel$map$genetic.dist, size = 3 / 1000), stored, compress = FALSE)
}
correlations <- readRDS(stored)
scores <- Matrix::colSums(correlations^2)
h2 <- snp_ldsc(scores, length(scores), (gwas$BETA / gwas$SE)^2, gwas$N, blocks = NULL)[["h2"]]
correlations <- as_SFBM(correlations, compact = TRUE)
set.seed(1)
seconds <- system.time(chains <- snp_ldpred2_auto(
  correlations, data.frame(beta = gwas$BETA, beta_se = gwas$SE, n_eff = gwas$N),
  h2_init = h2, vec_p_init = seq_log(1e-4, 0.2, 30), allow_jump_sign = FALSE, shrink_corr = 0.95
))
spans <- sapply(chains, function(chain) diff(range(chain$corr_est)))
good <- which(spans > 0.95 * quantile(spans, 0.95, na.rm = TRUE))
weight <- rowMeans(sapply(chains[good], function(chain) chain$beta_est))
write.csv(data.frame(id = gwas$SNP, weight = weight), arguments[3], row.names = FALSE)
cat("RESULT", seconds[["user.self"]] + seconds[["sys.self"]], "\n")
