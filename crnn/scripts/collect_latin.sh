#!/usr/bin/env bash
# Collect the fonts and the text of the shipped weights from Debian 12, without installing them:
#   bash collect_latin.sh latin     writes latin/fonts and latin/corpus.txt
set -euo pipefail
FONTS=(
    3270 adf-accanthis adf-baskervald adf-berenis adf-gillius adf-ikarius adf-irianis adf-romande adf-switzera
    adf-tribun adf-universalis adf-verana agave allerta anonymous-pro b612 bebas-neue cabin cantarell cardo
    century-catalogue clear-sans cmu comfortaa comic-neue courier-prime croscore crosextra-caladea crosextra-carlito
    dancingscript dejavu-core dejavu-extra dosis dotgothic16 ebgaramond fantasque-sans firacode freefont-ttf
    gfs-didot gnutypewriter go goudybookletter hack inconsolata inter jetbrains-mono junction jura karla
    kaushanscript lato league-spartan leckerli-one liberation linuxlibertine lobstertwo manrope mononoki
    national-park ocr-a ocr-b oldstandard open-sans opendin oxygen paratype pc play quattrocento quicksand roadgeek
    roboto-slab roboto-unhinted routed-gothic sil-andika sil-charis sora spleen terminus texgyre tuffy urw-base35
    vollkorn yanone-kaffeesatz
)
TEXTS=(wamerican wdanish wfrench wngerman wportuguese wspanish wswedish fortunes fortunes-min fortunes-{de,es,it})
# These show no letters, or strokes too thin to survive blurring.
UNSUITABLE='.*(thin|hairline|(extra|ultra)-?light|math|symbol|D050|initials|outline|keyboard|_[IK]\.|OCRB[EFX]|tamil)[^/]*'

scripts=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?give a new folder}" && cd "$1" && mkdir packages fonts
(cd packages && apt-get download "${FONTS[@]/#/fonts-}" "${TEXTS[@]}")
for name in "${FONTS[@]}"; do dpkg --extract packages/fonts-"$name"_*.deb "fonts/$name"; done
for name in "${TEXTS[@]}"; do dpkg --extract packages/"$name"_*.deb text; done
find fonts \( -type l -o -type f -regextype posix-extended -iregex "$UNSUITABLE" \) -delete
python3 "$scripts/make_corpus.py" text corpus.txt
